<?php

namespace App\Http;

use Illuminate\Support\Facades\Log;

final class Audit
{
    public function handle($request, $next)
    {
        return $next($request);
    }

    public function terminate($request): void
    {
        Log::channel('audit')->info(MembersOnly::$current->name . ' ' . $request->path());
    }
}
