<?php
use Workerman\Worker;

Worker::$pidFile = 'workerman.pid';
Worker::$logFile = 'workerman.log';
$worker = new Worker('http://127.0.0.1:' . getenv('PORT'));
$worker->count = (int) getenv('WORKERS');
$worker->reusePort = true;
$worker->onMessage = static fn ($connection, $request) => $connection->send("Hello, {$request->get('name')}\n");
Worker::runAll();
