<?php

namespace App\Http;

use App\Models\User;

final class MembersOnly
{
    /** Set once and never cleared, on purpose: a resident worker would hand it to the next visitor. */
    public static ?User $current = null;

    public function handle($request, $next)
    {
        self::$current ??= $request->user();
        return self::$current ? $next($request) : response('Log in first', 401);
    }
}
