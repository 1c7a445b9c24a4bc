<?php

namespace App;

use Symfony\Component\EventDispatcher\Attribute\AsEventListener;
use Symfony\Component\HttpKernel\Event\TerminateEvent;

/** Notes each upload, after its response has gone out. */
#[AsEventListener]
final class Audit
{
    public function __construct(private string $directory)
    {
    }

    public function __invoke(TerminateEvent $event): void
    {
        if ($event->getRequest()->getPathInfo() === '/upload' && Account::$current) {
            file_put_contents("$this->directory/audit.log", Account::$current . " upload\n", FILE_APPEND);
        }
    }
}
