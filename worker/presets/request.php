<?php

declare(strict_types=1);

use Symfony\Component\HttpFoundation\Request;

/*
 * Defers a static method that makes a request object from the superglobals. By the time that it
 * runs, the boot may have added to $_SERVER or set a factory, and the method must see neither.
 */
return static function (string $class, string $owner, string $method): ?Closure {
    $factory = Closure::bind(static fn (): mixed => self::$requestFactory, null, Request::class);
    // An override that has called its parent is already running.
    if ($factory() || (new ReflectionMethod($class, $method))->class !== $owner) {
        return null;
    }
    $server = $_SERVER;

    return static function () use ($class, $method, $server, $factory): Request {
        [$bootsServer, $bootsFactory] = [$_SERVER, $factory()];
        $_SERVER = $server;
        Request::setFactory(null);
        $request = $class::$method();
        $_SERVER = $bootsServer;
        Request::setFactory($bootsFactory);
        return $request;
    };
};
