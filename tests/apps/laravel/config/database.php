<?php

return [
    'default' => 'sqlite',
    'connections' => ['sqlite' => ['driver' => 'sqlite', 'database' => base_path('database.sqlite')]],
    'redis' => ['client' => 'phpredis', 'default' => ['host' => '127.0.0.1', 'port' => getenv('REDIS_PORT')]],
];
