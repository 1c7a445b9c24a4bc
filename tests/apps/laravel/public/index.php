<?php

define('LARAVEL_START', microtime(true));
if (is_file($notice = __DIR__ . '/../storage/framework/maintenance.php')) {
    require $notice;
}
require __DIR__ . '/../vendor/autoload.php';

$kernel = (require __DIR__ . '/../bootstrap/app.php')->make(Illuminate\Contracts\Http\Kernel::class);
$request = Illuminate\Http\Request::capture();
$kernel->terminate($request, $kernel->handle($request)->send());
