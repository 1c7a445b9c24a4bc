<?php
// Prints what MediaWiki's xhprof reader makes of a file: each function's calls, times and callers.
namespace Wikimedia;

/** The reader sums with this class, which Debian ships only inside the whole wiki. */
class RunningStat
{
    public $min, $max, $m2, $values = [];

    function addObservation($value) { $this->values[] = $value; }
    function getCount() { return count($this->values); }
    function getMean() { return array_sum($this->values) / count($this->values); }
}

require '/usr/share/mediawiki/includes/libs/XhprofData.php';

set_error_handler(fn ($_, $message) => throw new \ErrorException($message), E_ALL & ~E_DEPRECATED);
$profile = new \XhprofData(json_decode(file_get_contents($argv[1]), true));
echo json_encode($profile->getCompleteMetrics());
