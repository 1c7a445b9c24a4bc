<?php

namespace App\Http;

use Illuminate\Foundation\Http\Middleware;
use Illuminate\{Cookie, Foundation, Routing, Session, View};

/** The middleware of a new Laravel project, and two of our own. */
final class Kernel extends Foundation\Http\Kernel
{
    protected $middleware = [
        \Illuminate\Http\Middleware\TrustProxies::class,
        Middleware\PreventRequestsDuringMaintenance::class,
        Middleware\ValidatePostSize::class,
        Middleware\TrimStrings::class,
        Middleware\ConvertEmptyStringsToNull::class,
    ];

    protected $middlewareGroups = [
        'api' => [Routing\Middleware\SubstituteBindings::class],
        'web' => [
            Cookie\Middleware\EncryptCookies::class,
            Cookie\Middleware\AddQueuedCookiesToResponse::class,
            Session\Middleware\StartSession::class,
            View\Middleware\ShareErrorsFromSession::class,
            Middleware\VerifyCsrfToken::class,
            Routing\Middleware\SubstituteBindings::class,
        ],
    ];

    protected $routeMiddleware = ['members' => MembersOnly::class, 'audited' => Audit::class];
}
