<?php

namespace App;

use Illuminate\Foundation\Support\Providers\RouteServiceProvider;
use Illuminate\Support\Facades\{DB, Log};

final class Provider extends RouteServiceProvider
{
    public function boot(): void
    {
        $this->routes(fn () => require base_path('routes/web.php'));

        // As an application that reads its settings from the database, and logs while it boots.
        if (getenv('BUSY_BOOT')) {
            DB::table('users')->count();
            Log::channel('audit');
        }
    }
}
