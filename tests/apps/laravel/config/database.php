<?php

return [
    'default' => 'sqlite',
    'connections' => [
        'sqlite' => ['driver' => 'sqlite', 'database' => base_path('database.sqlite')],
        'shop' => ['driver' => 'mysql', 'unix_socket' => getenv('DB_SOCKET'), 'database' => 'shop', 'username' => 'root'],
    ],
    'redis' => ['client' => 'phpredis', 'default' => ['host' => '127.0.0.1', 'port' => getenv('REDIS_PORT')]],
];
