<?php

use Symfony\Bundle;

return [
    Bundle\FrameworkBundle\FrameworkBundle::class => ['all' => true],
    Bundle\SecurityBundle\SecurityBundle::class => ['all' => true],
    Bundle\TwigBundle\TwigBundle::class => ['all' => true],
];
