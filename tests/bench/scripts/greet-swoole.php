<?php
// The argument is the name of the server mode's constant.
$server = new Swoole\Http\Server('127.0.0.1', (int) getenv('PORT'), constant($argv[1]));
$server->set(['worker_num' => (int) getenv('WORKERS'), 'reactor_num' => 1, 'enable_coroutine' => false]);
$server->on('request', static fn ($request, $response) => $response->end("Hello, {$request->get['name']}\n"));
$server->start();
