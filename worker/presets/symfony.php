<?php

declare(strict_types=1);

/* Symfony makes the request object before it boots. */
return static fn (Closure $deferRequest): array => [
    'Symfony\Component\HttpFoundation\Request::createFromGlobals' => ['request',
        static fn (string $class): ?Closure => $deferRequest($class, 'createFromGlobals'),
    ],
];
