<?php

namespace App;

use Illuminate\Cookie\Middleware\EncryptCookies;
use Illuminate\Foundation\Http\Kernel;
use Illuminate\Foundation\Http\Middleware\VerifyCsrfToken;
use Illuminate\Session\Middleware\StartSession;

final class HttpKernel extends Kernel
{
    protected $middlewareGroups = [
        'visitor' => [EncryptCookies::class, StartSession::class, VerifyCsrfToken::class],
    ];
}
