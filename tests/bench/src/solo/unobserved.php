<?php
// Times the calls that a decorator, the profiler or APM would step into, in nanoseconds each.

#[Attribute]
class Marker {}

function plain(int $count): int
{
    return $count > 0 ? $count - 1 : 0;
}

#[Marker]
function marked(int $count): int
{
    return $count > 0 ? $count - 1 : 0;
}

function fastest(callable $repeat): float
{
    $times = [];
    for ($round = 0; $round < 50; $round++) {
        $start = hrtime(true);
        $repeat(10_000);
        $times[] = (hrtime(true) - $start) / 10_000;
    }
    return min($times);
}

$database = new PDO('sqlite::memory:');
$statement = $database->prepare('SELECT 1');
echo json_encode([
    'plain' => fastest(function (int $left) { while ($left = plain($left)); }),
    'marked' => fastest(function (int $left) { while ($left = marked($left)); }),
    'query' => fastest(function (int $left) use ($statement) { while ($left--) $statement->execute(); }),
]);
