<?php

namespace App;

use Symfony\Component\Messenger\Attribute\AsMessageHandler;

#[AsMessageHandler]
final class ThankHandler
{
    public function __construct(private string $directory)
    {
    }

    public function __invoke(Thank $message): void
    {
        file_put_contents("$this->directory/thanks.log", "Thank you, $message->name\n", FILE_APPEND);
    }
}
