<?php

namespace App\Providers;

use Illuminate\Support\ServiceProvider;

/** Tests put their own in its place. */
final class AppServiceProvider extends ServiceProvider
{
}
