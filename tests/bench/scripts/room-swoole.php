<?php
// One process holds every connection, and each message is framed once.
ini_set('memory_limit', '-1');
$server = new Swoole\WebSocket\Server('127.0.0.1', (int) getenv('PORT'), SWOOLE_BASE);
$server->set(['worker_num' => 1, 'enable_coroutine' => false, 'max_connection' => 16384]);
$room = [];
$server->on('open', static function ($server, $request) use (&$room) { $room[$request->fd] = $request->fd; });
$server->on('close', static function ($server, $fd) use (&$room) { unset($room[$fd]); });
$server->on('message', static function ($server, $frame) use (&$room) {
    $packed = Swoole\WebSocket\Server::pack($frame->data);
    foreach ($room as $fd) {
        $server->send($fd, $packed);
    }
});
$server->start();
