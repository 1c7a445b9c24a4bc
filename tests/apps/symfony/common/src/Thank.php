<?php

namespace App;

final class Thank
{
    public function __construct(public string $name)
    {
    }
}
