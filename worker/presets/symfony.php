<?php

declare(strict_types=1);

return static fn (Closure $deferRequest): array => [
    // Symfony makes the request object before it boots.
    'deferred' => [
        'Symfony\Component\HttpFoundation\Request::createFromGlobals' => ['request',
            static fn (string $class): ?Closure => $deferRequest($class, 'createFromGlobals'),
        ],
    ],
    'warm' => [],
];
