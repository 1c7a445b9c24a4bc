<?php

declare(strict_types=1);

use Illuminate\Foundation\Http\Kernel;

/* What Laravel observes before it has booted, and does not look at until later. */
return static fn (Closure $deferRequest): array => [
    'Illuminate\Http\Request::capture' => ['request', static function (string $class) use ($deferRequest): ?Closure {
        // As the method does, whenever it runs.
        $class::enableHttpMethodParameterOverride();
        return $deferRequest($class, 'capture');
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
];
