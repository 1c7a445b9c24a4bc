<?php

declare(strict_types=1);

use Symfony\Component\HttpFoundation\Request;

return static fn (Closure $deferRequest): array => [
    // Symfony makes the request object before it boots.
    'deferred' => [
        Request::class . '::createFromGlobals' => ['request',
            static fn (string $class): ?Closure => $deferRequest($class, Request::class, 'createFromGlobals'),
        ],
    ],
    'warm' => [],
];
