<?php

declare(strict_types=1);

namespace OxPHP\Preset;

use Illuminate\Contracts\Http\Kernel;
use Illuminate\Foundation\Application as Container;
use Illuminate\Foundation\Bootstrap\LoadConfiguration;
use Illuminate\Http\Request;
use Illuminate\Routing\{CompiledRouteCollection, Router};

final class Laravel
{
    /** They hold nothing about a request or a visitor. `session` is the manager, not its store. */
    private const SERVICES = [
        'auth', 'blade.compiler', 'cache', 'cookie', 'db', 'db.factory', 'db.transactions', 'encrypter',
        'files', 'hash', 'session', 'translator', 'url', 'validator', 'view',
        \Illuminate\Routing\Contracts\ControllerDispatcher::class,
        \Illuminate\Session\Middleware\StartSession::class,
    ];

    /** PHP keeps 4,096 compiled patterns. */
    private const MAX_WARM_ROUTES = 2000;

    /** Does what public/index.php does, with a snapshot between booting and handling. */
    public static function serve(string $public): void
    {
        $base = \dirname($public);
        $serverBefore = $_SERVER;
        require "$base/vendor/autoload.php";
        $app = $GLOBALS['app'] = require "$base/bootstrap/app.php";
        $kernel = $GLOBALS['kernel'] = $app->make(Kernel::class);
        // Providers expect a request. As under artisan they get one that holds only the configured
        // URL. Nothing handles it, and the kernel binds each real one in its place.
        $app->afterBootstrapping(LoadConfiguration::class, static fn (): mixed =>
            $app->instance('request', Request::create($app['config']['app.url'] ?: 'http://localhost')));
        $kernel->bootstrap();
        self::forgetSessionToken($app);
        self::addWarmUps($app);

        $services = static fn (): iterable => self::services($app);
        Application::serve($serverBefore, $services, static function () use ($base, $kernel): void {
            \defined('LARAVEL_START') || \define('LARAVEL_START', microtime(true));
            if (is_file($notice = "$base/storage/framework/maintenance.php")) {
                (static fn () => require $notice)();
            }
            $request = Request::capture();
            $response = $kernel->handle($request);
            $response->send();
            $kernel->terminate($request, $response);
        });
    }

    /** A provider that starts the session would give every visitor the same CSRF token. */
    private static function forgetSessionToken(Container $app): void
    {
        foreach ($app->resolved('session') ? $app['session']->getDrivers() : [] as $store) {
            $store->forget('_token');
        }
    }

    private static function addWarmUps(Container $app): void
    {
        Application::warmLibraries();
        foreach (self::SERVICES as $name) {
            Application::warm(static fn (): mixed => $app->bound($name) ? $app->make($name) : null);
        }
        Application::warm(static fn (): mixed => $app['view.engine.resolver']->resolve('blade'));
        Application::warm(static fn () => self::compileRoutes($app['router']));
        Application::warm(static fn () => self::forgetSessionToken($app));
    }

    private static function compileRoutes(Router $router): void
    {
        $routes = $router->getRoutes();
        $cached = $routes instanceof CompiledRouteCollection;
        foreach ($cached ? Application::peek($routes, 'compiled')[2] : [] as $pattern) {
            preg_match($pattern, '');
        }
        foreach (\array_slice($routes->getRoutes(), 0, self::MAX_WARM_ROUTES) as $route) {
            // A cached collection makes a new object each time, except when asked by name.
            $route = $cached ? $routes->getByName($route->getName() ?? '') ?? $route : $route;
            preg_match((fn (): mixed => $this->compileRoute())->call($route)->getRegex(), '');
        }
    }

    /** @return iterable<mixed> */
    private static function services(Container $app): iterable
    {
        $made = static fn (string $manager, string $list): array =>
            $app->resolved($manager) ? Application::peek($app[$manager], $list) ?? [] : [];

        yield from Application::peek($app, 'instances');
        yield from $made('db', 'connections');
        foreach ($made('log', 'channels') as $channel) {
            yield $channel instanceof \Illuminate\Log\Logger ? $channel->getLogger() : $channel;
        }
        foreach ($made('redis', 'connections') as $connection) {
            yield $connection->client();
        }
        foreach ($made('cache', 'stores') as $cache) {
            yield Application::peek($cache->getStore(), 'memcached');
        }
        foreach ($made('mail.manager', 'mailers') as $mailer) {
            yield Application::peek($mailer, 'transport') ?? Application::peek($mailer, 'swift')?->getTransport();
        }
    }
}
