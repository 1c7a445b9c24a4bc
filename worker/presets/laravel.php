<?php

declare(strict_types=1);

use Illuminate\Foundation\Http\Kernel;

/* Laravel captures the request, and notes the time, before it boots. */
return static fn (Closure $deferRequest): array => [
    'Illuminate\Http\Request::capture' => static function (string $class) use ($deferRequest): ?Closure {
        // As the method does, whenever it runs.
        $class::enableHttpMethodParameterOverride();
        return $deferRequest($class, 'capture');
    },
    'Carbon\Carbon::now' => static function (string $class): ?Closure {
        $caller = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS, 2)[1] ?? [];
        if (($caller['class'] ?? null) !== Kernel::class || $caller['function'] !== 'handle') {
            return null;
        }
        $zone = date_default_timezone_get();
        return static function (DateTimeInterface $date) use ($zone): void {
            $booted = date_default_timezone_get();
            $booted === $zone || date_default_timezone_set($zone);
            $date->__construct();
            $booted === $zone || date_default_timezone_set($booted);
        };
    },
];
