<?php
// Nanoseconds for one call of each kind, the loop's own cost included.

use OxPHP\Shared\{Counter, Map, Pool};

function nanoseconds(int $calls, Closure $loop): float
{
    $start = hrtime(true);
    $loop($calls);
    return (hrtime(true) - $start) / $calls;
}

[$counter, $map] = [new Counter(), new Map()];
$pool = new Pool(fn () => new stdClass());
$redis = new Redis();
$redis->connect('127.0.0.1', (int) $_GET['port']);
$map->set('greeting', 'hello, world');
$redis->set('greeting', 'hello, world');
apcu_store(['greeting' => 'hello, world', 'hits' => 0]);
if (apcu_fetch('greeting') !== 'hello, world') {
    throw new RuntimeException('APCu is not working');
}

$loops = [
    'add' => function ($n) use ($counter) { while ($n--) $counter->add(); },
    'apcu_inc' => function ($n) { while ($n--) apcu_inc('hits'); },
    'get' => function ($n) use ($map) { while ($n--) $map->get('greeting'); },
    'apcu_fetch' => function ($n) { while ($n--) apcu_fetch('greeting'); },
    'pool' => function ($n) use ($pool) { while ($n--) $pool->acquire()->release(); },
    'INCR' => function ($n) use ($redis) { while ($n--) $redis->incr('hits'); },
    'GET' => function ($n) use ($redis) { while ($n--) $redis->get('greeting'); },
];
$figures = [];
foreach ($loops as $name => $loop) {
    $figures[$name] = nanoseconds(ctype_upper($name) ? 5_000 : 1_000_000, $loop);
}
echo json_encode($figures);
