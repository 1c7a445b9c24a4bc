<?php
// One Laravel for all requests. It is only a ceiling: each visitor inherits the last one's state.

require __DIR__ . '/../vendor/autoload.php';

$app = require __DIR__ . '/../bootstrap/app.php';
$kernel = $app->make(Illuminate\Contracts\Http\Kernel::class);

oxphp_worker(function () use ($app, $kernel) {
    $request = Illuminate\Http\Request::capture();
    $kernel->terminate($request, $kernel->handle($request)->send());
    // Or each response would carry the session cookies of all before it.
    $app['cookie']->flushQueuedCookies();
});
