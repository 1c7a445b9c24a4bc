<?php

return [
    'default' => env('CACHE_STORE'),
    'stores' => [
        'file' => ['driver' => 'file', 'path' => storage_path('framework/cache')],
        'redis' => ['driver' => 'redis', 'connection' => 'cache'],
    ],
];
