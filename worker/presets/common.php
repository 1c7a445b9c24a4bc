<?php

declare(strict_types=1);

namespace OxPHP\Preset;

use Symfony\Component\HttpFoundation\{HeaderUtils, Request};

/** What the presets share. */
final class Application
{
    /** @var list<\Closure(): mixed> */
    private static array $warmUps = [];

    /**
     * Adds work for the time before each snapshot. The server takes it back, and never tries it
     * again, if it fails, leaves a descriptor open, or makes an object of the application's.
     */
    public static function warm(\Closure $step): void
    {
        self::$warmUps[] = $step;
    }

    /** Called by the server. Returns false past the last step. */
    public static function runWarmUp(int $index): bool
    {
        if (!isset(self::$warmUps[$index])) {
            return false;
        }
        set_error_handler(
            static fn (int $level, string $message): bool =>
                !($level & error_reporting() & ~E_DEPRECATED & ~E_USER_DEPRECATED) || throw new \ErrorException($message),
        );
        self::$warmUps[$index]();
        restore_error_handler();
        return true;
    }

    /** First-use work in what both frameworks build on. */
    public static function warmLibraries(): void
    {
        self::warm(self::warmOpenssl(...));
        // HttpFoundation puts these patterns together as it runs, so the server cannot learn them.
        self::warm(static fn (): array => array_map(
            static fn (string $separators): array => HeaderUtils::split('a', $separators),
            [',', ',=', ';=', ',;='],
        ));
        self::warm(static fn (): array => array_map(
            static fn (string $prefix): mixed =>
                (fn (): mixed => $this->getUrlencodedPrefix($prefix, $prefix))->bindTo(new Request(), Request::class)(),
            ['/', '/index.php'],
        ));
    }

    /** OpenSSL looks each algorithm up, and builds its tables, on first use. */
    private static function warmOpenssl(): void
    {
        foreach (\extension_loaded('openssl') ? ['aes-128-cbc', 'aes-256-cbc', 'aes-128-gcm', 'aes-256-gcm'] : [] as $cipher) {
            $iv = str_repeat('0', openssl_cipher_iv_length($cipher));
            str_ends_with($cipher, 'gcm')
                ? openssl_encrypt('', $cipher, str_repeat('0', 32), 0, $iv, $tag)
                : openssl_encrypt('', $cipher, str_repeat('0', 32), 0, $iv);
        }
    }

    /** A property of `$object`, whatever its visibility. */
    public static function peek(object $object, string $property): mixed
    {
        return (fn (): mixed => $this->$property ?? null)->call($object);
    }

    /**
     * Takes the snapshot, and runs `$handler` for each request.
     *
     * @param array<string, mixed> $serverBefore `$_SERVER` as it was before the application booted
     * @param \Closure(): iterable<mixed> $services lists the services that exist
     */
    public static function serve(array $serverBefore, \Closure $services, \Closure $handler): void
    {
        // What the application read from its .env files.
        $variables = array_diff_key($_SERVER, $serverBefore);
        $flushes = null;
        self::warm(static function () use ($services, &$flushes): void {
            $flushes = self::settle($services());
        });
        $flushes = self::settle($services());

        oxphp_worker(static function () use ($variables, &$flushes, $handler): void {
            $_SERVER += $variables;
            foreach ($flushes as $flush) {
                // From a shutdown function, so that it comes after the application's own.
                register_shutdown_function('register_shutdown_function', $flush);
            }
            $handler();
        });
    }

    /**
     * Closes connections, and empties buffers. Returns the calls that empty them again, since the
     * destructors that would do so do not run at the end of a request.
     *
     * @param iterable<mixed> $services
     * @return list<\Closure(): mixed>
     */
    private static function settle(iterable $services): array
    {
        $flushes = [];
        foreach ($services as $service) {
            match (true) {
                $service instanceof \Monolog\Logger,
                $service instanceof \Monolog\Handler\HandlerInterface => $flushes[] = $service->close(...),
                $service instanceof \Psr\Cache\CacheItemPoolInterface => $flushes[] = $service->commit(...),
                $service instanceof \Swift_Transport,
                $service instanceof \Symfony\Component\Mailer\Transport\Smtp\SmtpTransport
                    && \is_callable([$service, 'stop']) => $flushes[] = $service->stop(...),
                $service instanceof \Doctrine\DBAL\Connection,
                $service instanceof \Redis && $service->isConnected() => $service->close(),
                $service instanceof \Illuminate\Database\Connection,
                $service instanceof \Predis\Client => $service->disconnect(),
                $service instanceof \Memcached => $service->quit(),
                default => null,
            };
        }
        array_walk($flushes, static fn (\Closure $flush): mixed => $flush());
        return $flushes;
    }
}
