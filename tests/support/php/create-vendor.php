<?php
// Creates vendor/ for the test application in the working directory. Composer dumps an optimised
// autoloader for it and for the folders of LIBRARY that its composer.json lists.
//
// Debian's own autoloaders only tell what a package needs. They load a file for each package in
// every request, which would make PHP-FPM look slower than it is.

const LIBRARY = '/usr/share/php';
const RUNTIME = LIBRARY . '/Symfony/Component/Runtime';

/** Adds the files that a Debian autoloader requires to `$found`, each after those that it needs. */
function follow(string $file, array &$found): void
{
    if (isset($found[$file])) {
        return;
    }
    if (is_autoloader($file)) {
        $found[$file] = true;
        preg_match_all("~^require(?:_once)? (__DIR__ ?\. ?)?'(.+)';~m", file_get_contents($file), $lines, PREG_SET_ORDER);
        foreach ($lines as [, $is_beside, $path]) {
            $folder = $is_beside ? dirname($file) : ($path[0] === '/' ? '' : LIBRARY);
            follow(realpath("$folder/$path") ?: throw new Exception("$file needs $path"), $found);
        }
    }
    $found[$file] = true;
}

function is_autoloader(string $file): bool
{
    return str_starts_with(basename($file), 'autoload');
}

function execute(array $command, array $variables = []): void
{
    if (proc_close(proc_open($command, [], $pipes, null, $variables + getenv())) !== 0) {
        throw new Exception(implode(' ', $command) . ' failed');
    }
}

/** Writes vendor/, and nothing else. */
function dump(array $manifest): void
{
    // Under another name, so that the application's manifest stays as it is.
    file_put_contents('dump.json', json_encode($manifest));
    execute(['composer', 'install', '--optimize-autoloader', '--no-dev', '--no-plugins', '--no-interaction'], variables: [
        'COMPOSER' => 'dump.json',
        'COMPOSER_ALLOW_SUPERUSER' => '1',
        'COMPOSER_DISABLE_NETWORK' => '1',
        'COMPOSER_HOME' => getcwd() . '/dump.home',
    ]);
    execute(['rm', '-rf', 'dump.json', 'dump.home']);
}

/** Fills the template in as the package's Composer plugin does. */
function runtime_autoloader(): string
{
    return strtr(file_get_contents(RUNTIME . '/Internal/autoload_runtime.template'), [
        '%runtime_class%' => var_export('Symfony\Component\Runtime\SymfonyRuntime', true),
        '%runtime_options%' => "[\n  'project_dir' => dirname(__DIR__, 1),\n]",
    ]);
}

$project = json_decode(file_get_contents('composer.json'), true, flags: JSON_THROW_ON_ERROR);
$found = [];
foreach ($project['extra']['debian-packages'] as $package) {
    $autoloader = realpath(LIBRARY . "/$package/autoload.php");
    follow($autoloader ?: throw new Exception("$package is not installed; `make test-deps` installs it"), $found);
}
$autoloaders = array_filter(array_keys($found), is_autoloader(...));
$manifest = [
    'autoload' => $project['autoload'] + [
        'classmap' => array_values(array_unique(array_map(dirname(...), $autoloaders))),
        'files' => array_values(array_diff(array_keys($found), $autoloaders)),
    ],
    'config' => ['lock' => false],
    'repositories' => ['packagist.org' => false],
];

// A dump takes seconds, so it is kept for as long as the classes stay the same.
$sources = array_keys(iterator_to_array(new RecursiveIteratorIterator(new RecursiveDirectoryIterator('.'))));
$sources = preg_grep('~\.php$~', $sources);
sort($sources);
$inputs = [__FILE__, LIBRARY . '/Composer/Composer.php', ...$autoloaders, ...$sources];
$kept = getenv('HOME') . '/.cache/oxphp/vendor/' . md5(serialize([$manifest, $sources, array_map(md5_file(...), $inputs)]));

@mkdir(dirname($kept), recursive: true);
$lock = fopen("$kept.lock", 'c');
flock($lock, LOCK_EX);
if (is_dir($kept)) {
    execute(['cp', '--recursive', '--preserve=timestamps', $kept, 'vendor']);
} else {
    dump($manifest);
    execute(['cp', '--recursive', '--no-target-directory', 'vendor', "$kept.draft"]);
    rename("$kept.draft", $kept);
}
if (isset($found[RUNTIME . '/autoload.php'])) {
    file_put_contents('vendor/autoload_runtime.php', runtime_autoloader());
}
