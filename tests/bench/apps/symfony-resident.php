<?php
// One Symfony for all requests. It is only a ceiling: each visitor inherits the last one's state.

require __DIR__ . '/../vendor/autoload.php';

(new Symfony\Component\Dotenv\Dotenv())->bootEnv(__DIR__ . '/../.env');
$kernel = new App\Kernel('prod', false);
$kernel->boot();
// The application's kernel would reset its services between requests.
$http = $kernel->getContainer()->get('http_kernel');

oxphp_worker(function () use ($http) {
    $request = Symfony\Component\HttpFoundation\Request::createFromGlobals();
    $http->terminate($request, $http->handle($request)->send());
});
