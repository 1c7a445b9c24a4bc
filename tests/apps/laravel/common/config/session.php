<?php

return [
    'driver' => env('SESSION_DRIVER'),
    'files' => storage_path('sessions'),
    'lifetime' => 60,
    'lottery' => [0, 1],
    'encrypt' => false,
    'cookie' => 'guestbook',
    'path' => '/',
    'domain' => null,
    'secure' => false,
    'expire_on_close' => false,
];
