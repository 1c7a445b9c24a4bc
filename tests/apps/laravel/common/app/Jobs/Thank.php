<?php

namespace App\Jobs;

use Illuminate\Bus\Queueable;
use Illuminate\Contracts\Queue\ShouldQueue;

final class Thank implements ShouldQueue
{
    use Queueable;

    public function __construct(private string $name)
    {
    }

    public function handle(): void
    {
        file_put_contents(base_path('thanks.log'), "Thank you, $this->name\n", FILE_APPEND);
    }
}
