<?php

declare(strict_types=1);

require __DIR__ . '/../handler.php';

handle();
