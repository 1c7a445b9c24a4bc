<?php

return [
    'default' => 'php',
    'channels' => [
        'php' => ['driver' => 'errorlog'],
        'audit' => ['driver' => 'custom', 'via' => App\AuditLog::class],
    ],
];
