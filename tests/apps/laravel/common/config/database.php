<?php

$redis = ['host' => '127.0.0.1', 'port' => env('REDIS_PORT')];

return [
    'default' => env('DB_CONNECTION'),
    'connections' => [
        'sqlite' => ['driver' => 'sqlite', 'database' => env('DB_DATABASE', base_path('database.sqlite'))],
        'shop' => ['driver' => 'mysql', 'unix_socket' => env('DB_SOCKET'), 'database' => 'shop', 'username' => 'root'],
    ],
    'redis' => ['client' => 'phpredis', 'default' => $redis, 'cache' => $redis + ['database' => 1]],
];
