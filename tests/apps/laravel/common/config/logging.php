<?php

return [
    'default' => env('LOG_CHANNEL'),
    'channels' => [
        'php' => ['driver' => 'errorlog'],
        'audit' => ['driver' => 'custom', 'via' => App\AuditLog::class],
    ],
];
