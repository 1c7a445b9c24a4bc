<?php

namespace App;

use Monolog\Formatter\LineFormatter;
use Monolog\Handler\{FingersCrossedHandler, StreamHandler};
use Monolog\Logger;

/** A log that holds its lines back until it is closed or destructed. */
final class AuditLog
{
    public function __invoke(): Logger
    {
        $file = (new StreamHandler(base_path('audit.log')))->setFormatter(new LineFormatter("%message%\n"));
        return new Logger('audit', [new FingersCrossedHandler($file, passthruLevel: Logger::INFO)]);
    }
}
