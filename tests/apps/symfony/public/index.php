<?php

require __DIR__ . '/../config/autoload.php';

$kernel = new App\Kernel(environment: 'prod', debug: false);
$request = Symfony\Component\HttpFoundation\Request::createFromGlobals();
$kernel->terminate($request, $kernel->handle($request)->send());
