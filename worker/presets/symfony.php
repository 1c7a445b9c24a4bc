<?php

declare(strict_types=1);

namespace OxPHP\Preset;

use Symfony\Bundle\SecurityBundle\Security\FirewallContext;
use Symfony\Component\DependencyInjection\Container;
use Symfony\Component\Dotenv\Dotenv;
use Symfony\Component\HttpFoundation\{Request, RequestStack};
use Symfony\Component\HttpKernel\{HttpKernelInterface, KernelEvents, KernelInterface, TerminableInterface};
use Symfony\Component\Runtime\SymfonyRuntime;

final class Symfony
{
    /** Does what public/index.php does, with a snapshot between booting and handling. */
    public static function serve(string $public): void
    {
        $serverBefore = $_SERVER;
        $front = self::createKernel(\dirname($public), "$public/index.php");
        // The front may be an HTTP cache around the kernel.
        $kernel = $front instanceof KernelInterface ? $front : $front->getKernel();
        $kernel->boot();
        $container = $kernel->getContainer();
        // The kernel puts its own cache in front only if it has not booted yet.
        $entry = $front === $kernel && $container->has('http_cache') ? 'http_cache' : null;
        if (!$kernel->isDebug()) {
            self::addWarmUps($container);
        }

        $services = static fn (): array => self::services($container);
        Application::serve($serverBefore, $services, static function () use ($front, $container, $entry): void {
            $request = Request::createFromGlobals();
            $response = ($entry ? $container->get($entry) : $front)->handle($request);
            $response->send();
            if ($front instanceof TerminableInterface) {
                $front->terminate($request, $response);
            }
        });
    }

    private static function createKernel(string $base, string $index): HttpKernelInterface
    {
        require_once "$base/vendor/autoload.php";
        if (!str_contains(file_get_contents($index), 'autoload_runtime.php')) {
            if (class_exists(Dotenv::class) && (is_file("$base/.env") || is_file("$base/.env.local.php"))) {
                (new Dotenv())->bootEnv("$base/.env");
            }
            $setting = static fn (string $name): mixed => $_SERVER[$name] ?? $_ENV[$name] ?? null;
            return new \App\Kernel($setting('APP_ENV') ?? 'prod', (bool) $setting('APP_DEBUG'));
        }
        // With the autoloader in place the runtime stands back, and the script returns its closure.
        $factory = require $index;
        $composer = is_file("$base/composer.json") ? json_decode(file_get_contents("$base/composer.json"), true) : [];
        $options = $_SERVER['APP_RUNTIME_OPTIONS'] ?? $_ENV['APP_RUNTIME_OPTIONS'] ?? [];
        $options = (\is_string($options) ? json_decode($options, true) : $options)
            + ['project_dir' => $base] + ($composer['extra']['runtime'] ?? []);
        $runtime = new ($_SERVER['APP_RUNTIME'] ?? $_ENV['APP_RUNTIME'] ?? $options['class'] ?? SymfonyRuntime::class)($options);
        [$factory, $arguments] = $runtime->getResolver($factory)->resolve();
        return $factory(...$arguments);
    }

    /** @return array<string, mixed> */
    private static function services(Container $container): array
    {
        return Application::peek($container, 'services') + Application::peek($container, 'privates');
    }

    private static function addWarmUps(Container $container): void
    {
        $requests = $container->get('request_stack');
        $warm = static fn (\Closure $step) => Application::warm(static fn () => self::withNoRequest($requests, $step));
        $folder = \dirname((new \ReflectionClass($container))->getFileName());

        Application::warmLibraries();
        Application::warm(static fn () => self::declareAll("$folder/get*Service.php"));
        $warm(static fn (): mixed => $container->get('http_kernel'));
        $warm(static fn (): mixed => $container->get('router')->getMatcher());
        $warm(static fn (): mixed => $container->get('router')->getGenerator());
        $warm(static fn () => self::compileRoutes($container->get('router')->getMatcher()));

        // One by one, so that a listener of the application's leaves the others warm.
        $listeners = Application::peek($container->get('event_dispatcher'), 'listeners') ?? [];
        $events = [
            KernelEvents::REQUEST, KernelEvents::CONTROLLER, KernelEvents::CONTROLLER_ARGUMENTS,
            KernelEvents::RESPONSE, KernelEvents::FINISH_REQUEST, KernelEvents::TERMINATE,
        ];
        foreach ($events as $event) {
            foreach (array_merge(...$listeners[$event] ?? []) as $listener) {
                if (\is_array($listener) && $listener[0] instanceof \Closure) {
                    $warm($listener[0]);
                }
            }
        }
        $warm(static fn () => self::warmArgumentResolvers($container->get('http_kernel')));
        $warm(static fn () => self::warmFirewalls($container, withListeners: false));
        $warm(static fn () => self::warmFirewalls($container, withListeners: true));
        $warm(static fn () => self::warmTwig($container, $folder));
    }

    /** A service that looks for the current request while it is made then fails, and stays cold. */
    private static function withNoRequest(RequestStack $stack, \Closure $step): void
    {
        (function () use ($step): void {
            unset($this->requests);
            $step();
            $this->requests = [];
        })->bindTo($stack, RequestStack::class)();
    }

    private static function declareAll(string $pattern): void
    {
        foreach (glob($pattern) as $file) {
            require_once $file;
        }
    }

    private static function compileRoutes(object $matcher): void
    {
        foreach (Application::peek($matcher, 'regexpList') ?? [] as $pattern) {
            preg_match($pattern, '');
        }
    }

    private static function warmArgumentResolvers(HttpKernelInterface $kernel): void
    {
        // The list makes them as it is read.
        iterator_count(Application::peek(Application::peek($kernel, 'argumentResolver'), 'argumentValueResolvers'));
    }

    private static function warmFirewalls(Container $container, bool $withListeners): void
    {
        $map = self::services($container)['security.firewall.map'] ?? null;
        foreach ($map ? Application::peek($map, 'map') : [] as $name => $matcher) {
            $context = Application::peek($map, 'container')->get($name);
            // A lazy context would answer getListeners() with itself.
            $withListeners && iterator_count((fn (): iterable => $this->listeners)->bindTo($context, FirewallContext::class)());
            if ($matcher && $path = Application::peek($matcher, 'path')) {
                preg_match('{' . $path . '}', '');
            }
        }
    }

    private static function warmTwig(Container $container, string $folder): void
    {
        // It is private, so the container has a method or a file for it, but no name.
        $twig = self::services($container)['twig'] ?? (fn (): mixed => match (true) {
            method_exists($this, 'getTwigService') => $this->getTwigService($this),
            is_file("$folder/getTwigService.php") => $this->load('getTwigService'),
            default => null,
        })->call($container);
        // Twig does not check whether a template that is already declared is fresh.
        if ($twig && !$twig->isAutoReload() && \is_string($cache = $twig->getCache())) {
            self::declareAll("$cache/*/*.php");
        }
    }
}
