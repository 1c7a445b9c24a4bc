<?php

use Illuminate\Contracts;
use Illuminate\Foundation;

return tap(new Foundation\Application(dirname(__DIR__)), function ($app) {
    $services = [
        Contracts\Debug\ExceptionHandler::class => Foundation\Exceptions\Handler::class,
        Contracts\Http\Kernel::class => App\HttpKernel::class,
    ];
    foreach ($services as $contract => $class) {
        $app->singleton($contract, $class);
    }
});
