<?php

namespace App\Providers;

use Illuminate\Foundation\Support\Providers;
use Illuminate\Support\Facades\Route;

final class RouteServiceProvider extends Providers\RouteServiceProvider
{
    public function boot(): void
    {
        $this->routes(function () {
            Route::middleware('api')->prefix('api')->group(base_path('routes/api.php'));
            require base_path('routes/web.php');
        });
    }
}
