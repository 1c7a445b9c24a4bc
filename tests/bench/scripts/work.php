<?php
// Several milliseconds of CPU, so that refusing requests competes with serving them.

for ($hash = '', $round = 0; $round < 50000; $round++) {
    $hash = md5($hash);
}
echo $hash;
