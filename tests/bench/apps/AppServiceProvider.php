<?php

namespace App\Providers;

use Illuminate\Support\ServiceProvider;

/** Looks at the request while the application boots, as one with a host for each tenant does. */
final class AppServiceProvider extends ServiceProvider
{
    public function boot(): void
    {
        config(['app.tenant' => request()->getHost()]);
    }
}
