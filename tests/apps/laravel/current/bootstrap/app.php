<?php

use App\Http\{Audit, MembersOnly};
use Illuminate\Foundation\Application;
use Illuminate\Foundation\Configuration\Middleware;

return Application::configure(basePath: dirname(__DIR__))
    ->withRouting(
        api: __DIR__ . '/../routes/api.php',
        health: '/up',
        // Outside any group, so that a test which replaces the file chooses its own middleware.
        then: fn () => require __DIR__ . '/../routes/web.php',
    )
    ->withMiddleware(fn (Middleware $all) => $all->alias(['members' => MembersOnly::class, 'audited' => Audit::class]))
    ->withExceptions()
    ->create()
    // Debian's package lacks the framework's default configuration files.
    ->dontMergeFrameworkConfiguration();
