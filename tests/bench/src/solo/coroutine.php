<?php
// Prints the microseconds that each operation takes.

use OxPHP\Coroutine;
use OxPHP\Coroutine\Channel;

$count = 1_000_000;

$finished = 0;
$body = function () use (&$finished) {
    $finished++;
};
$start = hrtime(true);
for ($i = 0; $i < $count; $i++) {
    Coroutine::create($body);
}
$create = (hrtime(true) - $start) / 1000 / $finished;

// Each round trip is two switches, each with one push and one pop.
[$there, $back] = [new Channel(), new Channel()];
Coroutine::create(function () use ($there, $back) {
    while ($there->pop()) {
        $back->push(true);
    }
});
$start = hrtime(true);
for ($i = 0; $i < $count; $i++) {
    $there->push(true);
    $back->pop();
}
$switch = (hrtime(true) - $start) / 1000 / (2 * $count);
$there->close();

echo json_encode(['create' => $create, 'switch' => $switch]);
