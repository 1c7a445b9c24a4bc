<?php

namespace App;

use Symfony\Component\HttpFoundation\JsonResponse;
use Symfony\Component\HttpFoundation\RedirectResponse;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\HttpFoundation\Response;
use Twig\Environment;

final class Guestbook
{
    public function __construct(private Environment $twig)
    {
    }

    public function greet(Request $request, string $name): Response
    {
        return new JsonResponse([
            'greeting' => "Hello, $name",
            'language' => $request->query->get('language'),
            'url' => $request->getUriForPath($request->getPathInfo()),
        ]);
    }

    public function show(Request $request): Response
    {
        $session = $request->getSession();
        $session->set('visits', $session->get('visits', 0) + 1);
        $session->set('token', $session->get('token') ?? bin2hex(random_bytes(16)));
        return new Response($this->twig->render('guestbook.html.twig', $session->all()));
    }

    public function sign(Request $request): Response
    {
        $session = $request->getSession();
        if ($request->request->get('_token', '') !== $session->get('token')) {
            return new Response('Stale form', 419);
        }
        $session->set('entries', [...$session->get('entries', []), $request->request->get('entry')]);
        return new RedirectResponse($request->getUri(), 303);
    }
}
