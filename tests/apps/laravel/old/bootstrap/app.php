<?php

use Illuminate\Contracts;
use Illuminate\Foundation;

return tap(new Foundation\Application(dirname(__DIR__)), function ($app) {
    $services = [
        Contracts\Debug\ExceptionHandler::class => Foundation\Exceptions\Handler::class,
        Contracts\Console\Kernel::class => Foundation\Console\Kernel::class,
        Contracts\Http\Kernel::class => App\Http\Kernel::class,
    ];
    foreach ($services as $contract => $class) {
        $app->singleton($contract, $class);
    }
});
