<?php

return [
    // Package discovery adds this one to every project, but Composer installed no package here.
    Carbon\Laravel\ServiceProvider::class,
    App\Providers\BusyServiceProvider::class,
    App\Providers\AppServiceProvider::class,
];
