<?php

namespace App;

use Symfony\Component\EventDispatcher\EventSubscriberInterface;
use Symfony\Component\HttpKernel\Event\ResponseEvent;

/** Draws its nonce when it is made, so it must be made anew in each request. */
final class Stamp implements EventSubscriberInterface
{
    private string $nonce;

    public function __construct()
    {
        $this->nonce = bin2hex(random_bytes(8));
    }

    public static function getSubscribedEvents(): array
    {
        return [ResponseEvent::class => 'stamp'];
    }

    public function stamp(ResponseEvent $event): void
    {
        $event->getResponse()->headers->set('X-Nonce', $this->nonce);
    }
}
