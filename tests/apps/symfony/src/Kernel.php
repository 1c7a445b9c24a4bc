<?php

namespace App;

use Symfony\Bundle\FrameworkBundle\FrameworkBundle;
use Symfony\Bundle\FrameworkBundle\Kernel\MicroKernelTrait;
use Symfony\Bundle\TwigBundle\TwigBundle;
use Symfony\Component\DependencyInjection\Loader\Configurator\ContainerConfigurator;
use Symfony\Component\HttpKernel;
use Symfony\Component\Routing\Loader\Configurator\RoutingConfigurator;

final class Kernel extends HttpKernel\Kernel
{
    use MicroKernelTrait;

    public function getProjectDir(): string
    {
        return dirname(__DIR__);
    }

    public function registerBundles(): iterable
    {
        return [new FrameworkBundle(), new TwigBundle()];
    }

    private function configureContainer(ContainerConfigurator $container): void
    {
        $container->extension('framework', [
            'secret' => 'test',
            'router' => ['utf8' => true],
            // No handler: PHP's own session files.
            'session' => ['handler_id' => null, 'storage_factory_id' => 'session.storage.factory.native'],
        ]);
        $container->services()->set(Guestbook::class)->autowire()->public();
    }

    private function configureRoutes(RoutingConfigurator $routes): void
    {
        $routes->add('greet', '/api/greet/{name}')->controller([Guestbook::class, 'greet']);
        $routes->add('show', '/guestbook')->methods(['GET'])->controller([Guestbook::class, 'show']);
        $routes->add('sign', '/guestbook')->methods(['POST'])->controller([Guestbook::class, 'sign']);
    }
}
