<?php

namespace App\Providers;

use Illuminate\Support\Facades\{DB, Log};
use Illuminate\Support\ServiceProvider;

/** As an application that reads its settings from the database, and logs while it boots. */
final class BusyServiceProvider extends ServiceProvider
{
    public function boot(): void
    {
        if (getenv('BUSY_BOOT')) {
            DB::table('users')->count();
            Log::channel('audit');
        }
    }
}
