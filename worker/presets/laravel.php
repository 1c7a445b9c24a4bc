<?php

declare(strict_types=1);

use Illuminate\Encryption\Encrypter;
use Illuminate\Foundation\Http\Kernel;
use Illuminate\Http\Request;
use Illuminate\Support\Pluralizer;

return static fn (Closure $deferRequest): array => [
    // What Laravel observes before it has booted, and does not look at until later.
    'deferred' => [
        Request::class . '::capture' => ['request', static function (string $class) use ($deferRequest): ?Closure {
            // As the method does, whenever it runs.
            $class::enableHttpMethodParameterOverride();
            return $deferRequest($class, Request::class, 'capture');
        }],
        // The time at which the kernel began to handle the request.
        'Carbon\Carbon::now' => ['clock', static function (string $class): ?Closure {
            $caller = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS, 2)[1] ?? [];
            if (($caller['class'] ?? null) !== Kernel::class || $caller['function'] !== 'handle') {
                return null;
            }
            $zone = date_default_timezone_get();
            return static function (DateTimeInterface $date) use ($zone): void {
                $bootsZone = date_default_timezone_get();
                $bootsZone === $zone || date_default_timezone_set($zone);
                $date->__construct();
                $bootsZone === $zone || date_default_timezone_set($bootsZone);
            };
        }],
        // It draws an id for the markup of dump().
        'Illuminate\Foundation\Http\HtmlDumper::__construct' => ['randomness',
            static fn (string $class, mixed ...$arguments): Closure =>
                static fn (object $dumper): mixed => $dumper->__construct(...$arguments),
        ],
    ],
    // What a class sets up on its first use, whatever the configuration and whoever asks.
    'warm' => [
        Pluralizer::class => static fn (): object => Pluralizer::inflector(),
        // OpenSSL looks each cipher up, and builds its tables.
        Encrypter::class => static function (): void {
            foreach (['aes-128-cbc', 'aes-256-cbc', 'aes-128-gcm', 'aes-256-gcm'] as $cipher) {
                $iv = str_repeat('0', openssl_cipher_iv_length($cipher));
                str_ends_with($cipher, 'gcm')
                    ? openssl_encrypt('', $cipher, str_repeat('0', 32), 0, $iv, $tag)
                    : openssl_encrypt('', $cipher, str_repeat('0', 32), 0, $iv);
            }
        },
    ],
];
