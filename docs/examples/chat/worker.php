<?php
// The same chat in worker mode: WORKER_MODE_ENABLED=true ENTRY_FILE=worker.php

declare(strict_types=1);

oxphp_worker(function (): void {
    require __DIR__ . '/index.php';
});
