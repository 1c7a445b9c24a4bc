<?php

return [
    'default' => env('QUEUE_CONNECTION'),
    'connections' => ['database' => ['driver' => 'database', 'table' => 'jobs', 'queue' => 'default']],
    'failed' => ['driver' => 'null'],
];
