<?php
// One process holds every connection, and each message is framed once.
ini_set('memory_limit', '-1');
use Workerman\Worker;

Worker::$pidFile = 'workerman.pid';
Worker::$logFile = 'workerman.log';
$worker = new Worker('websocket://127.0.0.1:' . getenv('PORT'));
// Its own loop uses select(), which ends at 1,024 descriptors.
$worker->eventLoop = Workerman\Events\Swoole::class;
$worker->onMessage = static function ($sender, $data) use ($worker) {
    $packed = Workerman\Protocols\Websocket::encode($data, $sender);
    foreach ($worker->connections as $connection) {
        $connection->send($packed, raw: true);
    }
};
Worker::runAll();
